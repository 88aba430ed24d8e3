taper_library(TaperTosaExport SOURCES
  Blocks.cpp
  Contract.cpp
  Elementwise.cpp
  Empties.cpp
  Movement.cpp
  Obstacles.cpp
  Passes.cpp
  Prepare.cpp
  Ranges.cpp
  Reductions.cpp
  Rounding.cpp
  Sizes.cpp
  TosaBuilder.cpp
  LINK TaperCore TaperExpansions TaperExportReport
)
