taper_library(TaperSession SOURCES
  Registration.cpp
  Session.cpp
  LINK TaperCore TaperLinalgExport TaperTorch
)
