//! The Windlass mid-end.
