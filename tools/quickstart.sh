#!/usr/bin/env bash
# Builds rankfold, generates aerial scenes, trains a Tucker-factorised YOLOv8n on them from scratch
# with DiffPNM, and draws its detections. Arguments go to train_yolo.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/build.sh rankfold train_yolo

mkdir -p runs
folder=$(mktemp -d runs/quickstart-XXXX)
build/tools/rankfold scenes --out "$folder/data" --train 1000 --val 48 --imgsz 160 >/dev/null
build/tools/train_yolo --data "$folder/data" --out "$folder/train" --imgsz 160 \
  --decomp tucker2 --rank-ratio 0.5 --optimizer diffpnm --epochs 20 --nbs 16 --close-mosaic 4 "$@"

# Other scenes, drawn larger so that the captions are legible.
build/tools/rankfold scenes --out "$folder/new" --train 1 --val 12 --imgsz 480 --seed 1 >/dev/null
build/tools/rankfold predict --weights "$folder/train/weights/best.safetensors" \
  --source "$folder/new/images/val" --out "$folder/detections" >/dev/null
