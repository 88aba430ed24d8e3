taper_library(TaperTosaExport SOURCES
  Blocks.cpp
  Elementwise.cpp
  Movement.cpp
  Obstacles.cpp
  Passes.cpp
  Prepare.cpp
  Reductions.cpp
  Sizes.cpp
  TosaBuilder.cpp
  LINK TaperCore TaperExpansions
)
