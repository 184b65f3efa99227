rankfold_library(optim USES layers)
