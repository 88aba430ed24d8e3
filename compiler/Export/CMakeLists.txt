add_subdirectory(Linalg)
