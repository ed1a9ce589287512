cmake_minimum_required(VERSION 3.18)
project(oarlock LANGUAGES CXX)

install(DIRECTORY models/shapes DESTINATION oarlock_service/demo)
