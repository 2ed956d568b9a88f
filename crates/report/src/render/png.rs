//! PNG encoding.

use std::io::{self, Write};

use png::{ColorType, Compression, Encoder, Filter, PixelDimensions, Unit};

use super::raster::Raster;
use crate::scene::{Cells, Scene};

const POINTS_PER_METRE: f32 = 72.0 / 0.0254;
/// The compressed pixels are written in chunks of so many bytes.
const CHUNK_BYTES: usize = 1 << 16;

pub fn write(scene: &Scene) -> Vec<u8> {
    let raster = Raster::new(scene);
    encode(raster.width, raster.height, |mut encoder| {
        let per_metre = (raster.scale * POINTS_PER_METRE).round() as u32;
        encoder.set_pixel_dims(Some(PixelDimensions { xppu: per_metre, yppu: per_metre, unit: Unit::Meter }));
        encoder.set_color(ColorType::Rgb);
        // Most rows of a figure repeat the row above.
        encoder.set_filter(Filter::Up);
        let mut writer = encoder.write_header()?;
        let mut stream = writer.stream_writer_with_size(CHUNK_BYTES)?;
        raster.paint(|pixels| stream.write_all(pixels.as_flattened()))?;
        Ok(stream.finish()?)
    })
}

/// One pixel for each cell.
pub fn of_cells(cells: &Cells) -> Vec<u8> {
    encode(cells.n_columns, cells.n_rows(), |mut encoder| {
        encoder.set_color(ColorType::Indexed);
        encoder.set_palette(cells.palette_bytes());
        encoder.set_filter(Filter::Sub);
        Ok(encoder.write_header()?.write_image_data(&cells.indices)?)
    })
}

fn encode(
    width: usize,
    height: usize,
    fill: impl FnOnce(Encoder<&mut Vec<u8>>) -> io::Result<()>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_compression(Compression::Fast);
    fill(encoder).expect("the pixels fill the image");
    bytes
}
