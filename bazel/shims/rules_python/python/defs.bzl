"""The Python rules that are built into Bazel, under the names that its tools load."""

def py_binary(**attributes):
    native.py_binary(**attributes)  # buildifier: disable=native-py

def py_library(**attributes):
    native.py_library(**attributes)  # buildifier: disable=native-py

def py_test(**attributes):
    native.py_test(**attributes)  # buildifier: disable=native-py
