taper_library(TaperUpstream SOURCES
  Boundary.cpp
  Upstream.cpp
  LINK TaperCodegen TaperLinalgExport
)
