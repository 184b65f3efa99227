#!/usr/bin/env bash
# Checks an installed tree on this machine's GPU, in under 8 minutes: the CUDA tests,
# compute-sanitizer, the benchmarks and a short training run.
#
#   gpu_check.sh [REPORT]    writes one report, gpu-report.txt by default; fails if any part does
set -uo pipefail

tree=$(cd "$(dirname "$0")/.." && pwd)
report=$(realpath "${1:-gpu-report.txt}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH="$tree/bin:$PATH:/usr/local/cuda/bin" RANKFOLD_REQUIRE_CUDA=1

if [[ -n ${GPUSIM:-} ]]; then
  # A rehearsal in a simulator: tiny sizes, no deadline, and times that mean nothing.
  deadline=3600 batches=(1) imgsz=64 steps=(--steps 1 --warmup 0)
  classifiers=(vgg16) classified=2
  kernels=(--batch 1 --repeats 1 --filter '^conv')
  scenes=(--train 9 --val 2 --imgsz 64) training=(--imgsz 64 --epochs 1 --batch 4)
else
  deadline=450 batches=(1 16 64) imgsz=640 steps=(--steps 50 --warmup 10)
  classifiers=(vgg16 resnet50 densenet121) classified=128
  kernels=(--batch 64)
  scenes=(--train 1000 --val 100 --imgsz 160) training=(--imgsz 160 --epochs 12 --nbs 16)
fi

titles=()

# start TITLE COMMAND...: runs one part in the background, until the deadline at the latest.
start() {
  local log="$work/${#titles[@]}"
  titles+=("$1")
  echo "$1"
  shift
  {
    echo "\$ $*"
    timeout "$((deadline > SECONDS ? deadline - SECONDS : 1))" "$@" 2>&1
    echo $? >"$log.status"
  } >"$log" &
}

# Timings need the GPU to themselves.
alone() {
  start "$@"
  wait
}

rankfold scenes --out "$work/data" "${scenes[@]}" >/dev/null
alone "Training" train_yolo --device cuda --data "$work/data" --out "$work/run" "${training[@]}" \
  --decomp tucker2 --optimizer diffpnm
for batch in "${batches[@]}"; do
  for task in train infer; do
    alone "Step time: $task, batch $batch" \
      rankfold bench --device cuda --task "$task" --batch "$batch" --imgsz "$imgsz" "${steps[@]}"
  done
done
for model in "${classifiers[@]}"; do
  alone "Step time: $model" rankfold bench --device cuda --model "$model" --batch "$classified" \
    "${steps[@]}"
done
alone "Kernel times" bench_kernels --device cuda --imgsz "$imgsz" "${kernels[@]}"

only_cuda=(--gtest_filter='*cuda*' --gtest_brief=1)
for program in "$tree"/tests/*_tests; do
  start "Tests: ${program##*/}" "$program" "${only_cuda[@]}"
done
if [[ -z ${GPUSIM:-} ]] && command -v compute-sanitizer >/dev/null; then
  rankfold scenes --out "$work/few" --train 5 --val 2 --imgsz 96 >/dev/null
  # Whole steps, with each buffer in an allocation of its own so that an overrun shows.
  for tool in memcheck racecheck synccheck; do
    start "compute-sanitizer $tool" env RANKFOLD_SEPARATE_BUFFERS=1 \
      compute-sanitizer --tool "$tool" --error-exitcode 1 \
      train_yolo --device cuda --data "$work/few" --out "$work/$tool" --imgsz 96 --epochs 1 \
      --batch 3 --decomp cp-astrid --chains "$([[ $tool == memcheck ]] && echo links || echo auto)"
  done
  start "compute-sanitizer memcheck of the kernel tests" \
    compute-sanitizer --error-exitcode 1 "$tree/tests/kernels_tests" "${only_cuda[@]}"
else
  skipped="compute-sanitizer, which is not installed or has no real GPU"
fi
wait

failures=0
{
  echo "rankfold $(rankfold --version), $(date -u '+%F %R') UTC, $SECONDS s"
  nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null
  for part in "${!titles[@]}"; do
    status=$(<"$work/$part.status")
    ((status == 0)) && echo "passed   ${titles[part]}" && continue
    echo "FAILED   ${titles[part]} ($( ((status == 124)) && echo "out of time" || echo "status $status"))"
    failures=$((failures + 1))
  done
  [[ -z ${skipped:-} ]] || echo "skipped  $skipped"
} >"$report"
cat "$report"
for part in "${!titles[@]}"; do
  printf '\n== %s\n' "${titles[part]}"
  cat "$work/$part"
done >>"$report"
echo "The full report is in $report"
((failures == 0))
