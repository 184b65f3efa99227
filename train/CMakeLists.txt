rankfold_library(train USES io optim LINKS OpenMP::OpenMP_CXX PkgConfig::yaml)
