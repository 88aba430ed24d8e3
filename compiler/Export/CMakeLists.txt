add_subdirectory(Linalg)
add_subdirectory(StableHlo)
add_subdirectory(Tosa)
