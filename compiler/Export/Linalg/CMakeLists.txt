taper_library(TaperScalarLowering SOURCES ScalarLowering.cpp)

taper_library(TaperLinalgExport SOURCES
  Elementwise.cpp
  LinalgBuilder.cpp
  Movement.cpp
  Passes.cpp
  Reductions.cpp
  Sort.cpp
  LINK TaperCore TaperExportReport TaperScalarLowering
)
