rankfold_library(models USES layers)
