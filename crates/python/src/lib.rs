//! The Python bindings of ferrodml.
