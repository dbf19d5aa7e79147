//! What the gateway tells about itself.

mod applications;
mod loads;
mod views;

pub use applications::{Application, Applications, Registration, State, Stop};
pub use loads::{LoadEntry, Loads};
pub use views::{APPLICATIONS, View, view};
