add_subdirectory(Linalg)
add_subdirectory(Tosa)
