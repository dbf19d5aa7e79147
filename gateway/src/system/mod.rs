//! What the gateway tells about itself.

mod applications;
mod views;

pub use applications::{Application, Applications, Registration, State, Stop};
pub use views::{APPLICATIONS, View, view};
