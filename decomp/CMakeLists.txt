rankfold_library(decomp USES layers LINKS Eigen3::Eigen OpenMP::OpenMP_CXX)
