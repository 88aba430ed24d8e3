taper_library(TaperScalarLowering SOURCES ScalarLowering.cpp)

taper_library(TaperLinalgExport SOURCES
  Elementwise.cpp
  LinalgBuilder.cpp
  Movement.cpp
  Passes.cpp
  Reductions.cpp
  LINK TaperCore TaperScalarLowering
)
