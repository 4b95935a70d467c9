//! The one reader of configuration files.
