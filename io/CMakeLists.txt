rankfold_library(io USES decomp models
  LINKS Eigen3::Eigen nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX LibArchive::LibArchive
        PkgConfig::exif PkgConfig::jpeg PkgConfig::stb PkgConfig::yaml ZLIB::ZLIB)
