//! The CUDA back end of ferrodml.
