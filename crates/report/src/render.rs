//! From scenes to files.

pub mod pdf;
mod png;
mod raster;
pub mod svg;

use rayon::prelude::*;

use crate::File;
use crate::scene::Scene;

/// A scene, and the name of its files.
pub struct Figure {
    pub name: String,
    pub scene: Scene,
}

impl Figure {
    pub fn new(name: impl Into<String>, scene: Scene) -> Self {
        Self { name: name.into(), scene }
    }
}

/// An extension, and its back end.
type Format = (&'static str, fn(&Scene) -> Vec<u8>);

/// Every figure in every format.
pub fn files(figures: &[Figure]) -> Vec<File> {
    let formats: [Format; 3] =
        [("svg", |scene| svg::write(scene).into_bytes()), ("png", png::write), ("pdf", pdf::write)];
    let all = Vec::from_iter(figures.iter().flat_map(|figure| formats.map(|format| (figure, format))));
    let render =
        |(Figure { name, scene }, (extension, write)): (&Figure, Format)| file(name, extension, write(scene));
    all.into_par_iter().with_max_len(1).map(render).collect()
}

pub fn file(name: &str, extension: &str, bytes: Vec<u8>) -> File {
    File { path: format!("figures/{name}.{extension}"), bytes }
}
