taper_library(TaperStableHloExport SOURCES
  Elementwise.cpp
  HloBuilder.cpp
  Movement.cpp
  Passes.cpp
  Reductions.cpp
  LINK TaperCore
)
