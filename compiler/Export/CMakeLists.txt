taper_library(TaperExportReport SOURCES Report.cpp LINK TaperCore)

add_subdirectory(Linalg)
add_subdirectory(StableHlo)
add_subdirectory(Tosa)
