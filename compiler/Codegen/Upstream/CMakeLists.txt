taper_library(TaperUpstream SOURCES
  Boundary.cpp
  Tosa.cpp
  Upstream.cpp
  LINK TaperCodegen TaperLinalgExport
)
