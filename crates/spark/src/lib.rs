//! The Apache Spark back end of ferrodml.
