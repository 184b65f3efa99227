rankfold_library(layers USES kernels)
