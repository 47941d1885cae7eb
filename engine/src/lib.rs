//! A Syzygy chess tablebase probe engine on io_uring.
