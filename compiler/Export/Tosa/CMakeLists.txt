taper_library(TaperTosaExport SOURCES
  Elementwise.cpp
  Movement.cpp
  Passes.cpp
  Prepare.cpp
  Reductions.cpp
  TosaBuilder.cpp
  LINK TaperCore TaperExpansions
)
