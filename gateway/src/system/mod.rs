//! What the gateway tells about itself.

mod applications;

pub use applications::{Application, Applications, Registration, State, Stop};
