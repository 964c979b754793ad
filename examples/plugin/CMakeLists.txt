cmake_minimum_required(VERSION 3.20)
project(HoistPlugin LANGUAGES C)

find_package(Tilewright 0.1 REQUIRED)
add_library(hoist MODULE hoist.c)
target_link_libraries(hoist PRIVATE Tilewright::plugin) # headers only
