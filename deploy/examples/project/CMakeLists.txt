cmake_minimum_required(VERSION 3.20)
project(app C)

find_package(Kiln REQUIRED)
kiln_add_model(encoder encoder.onnx OPTIONS --dim batch=1)
kiln_add_model(head head.onnx)

add_executable(app main.c)
target_link_libraries(app PRIVATE encoder head)
