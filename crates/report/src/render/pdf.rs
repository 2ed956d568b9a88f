//! Draws scenes as PDF: vector shapes, and real text in embedded subsets of the fonts.

mod fonts;

use std::iter::repeat_n;

use libdeflater::{CompressionLvl, Compressor};
use pdf_writer::types::{LineCapStyle, LineJoinStyle};
use pdf_writer::writers::Resources;
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Ref, Str};
use rayon::prelude::*;

use self::fonts::Fonts;
use crate::colour::Colour;
use crate::scene::{Cells, Marker, Point, Rect, Scene, Shape};

/// Some viewers blur an image that they enlarge, so a cell gets many pixels.
const MIN_IMAGE_SIDE: usize = 250;
/// Lengths are whole numbers of these units, which are short and quick to write.
const UNITS_PER_POINT: f32 = 100.0;

pub fn write(scene: &Scene) -> Vec<u8> {
    let mut document = Document::default();
    let page = document.draw(scene, Content::new());
    document.finish(scene, vec![page])
}

/// A page for each overlay, on a frame that the file holds once.
pub fn write_series(frame: &Scene, overlays: impl Iterator<Item = Scene>) -> Vec<u8> {
    let mut document = Document::default();
    let shapes = deflate(&mut compressor(), &document.draw(frame, Content::new()));
    let (id, name) = document.add_object();
    let mut form = document.file.pdf.form_xobject(id, &shapes);
    form.bbox(page_size(frame)).filter(Filter::FlateDecode).pair(Name(b"Resources"), RESOURCES);
    form.finish();
    let page = |overlay: Scene| {
        let mut content = Content::new();
        content.x_object(Name(name.as_bytes()));
        document.draw(&Scene { height: frame.height, ..overlay }, content)
    };
    let pages = overlays.map(page).collect();
    document.finish(frame, pages)
}

const CATALOG: Ref = Ref::new(1);
const PAGE_TREE: Ref = Ref::new(2);
/// The fonts and images of all pages.
const RESOURCES: Ref = Ref::new(3);

/// The objects so far, and the number of the next.
struct File {
    pdf: Pdf,
    next: Ref,
}

impl Default for File {
    fn default() -> Self {
        Self { pdf: Pdf::new(), next: RESOURCES.next() }
    }
}

#[derive(Default)]
struct Document {
    file: File,
    fonts: Fonts,
    /// Images and frames, by name.
    objects: Vec<(Ref, String)>,
}

impl Document {
    fn add_object(&mut self) -> (Ref, String) {
        let object = (self.file.next.bump(), format!("x{}", self.objects.len()));
        self.objects.push(object.clone());
        object
    }

    /// Returns the `content`, with the scene's operators after it.
    fn draw(&mut self, scene: &Scene, content: Content) -> Vec<u8> {
        let mut pen = Pen { content, fill: None };
        pen.content.transform([1.0 / UNITS_PER_POINT, 0.0, 0.0, -1.0 / UNITS_PER_POINT, 0.0, scene.height]);
        pen.content.set_line_cap(LineCapStyle::RoundCap).set_line_join(LineJoinStyle::RoundJoin);
        for shape in &scene.shapes {
            match shape {
                Shape::Rect(area, colour) => pen.rect(*area, *colour),
                Shape::Line { points, width, colour } => {
                    pen.stroke([points.iter().copied()], *width, *colour)
                }
                // A disc is a very short stroke with round ends: a fraction of the bytes of four curves.
                Shape::Markers { points, marker: Marker::Circle, radius, colour } => {
                    pen.stroke(points.iter().map(|&[x, y]| [[x, y], [x + 0.015, y]]), 2.0 * radius, *colour)
                }
                Shape::Markers { points, marker, radius, colour } => {
                    let corners = marker.corners(*radius);
                    let outline = |&[x, y]: &Point| corners.iter().map(move |[dx, dy]| [x + dx, y + dy]);
                    pen.fill(points.iter().map(outline), *colour);
                }
                Shape::Stack(stack) => {
                    pen.rect(stack.area(), stack.background);
                    stack.layers().for_each(|(outline, colour)| pen.fill([outline], colour));
                }
                Shape::Cells(cells) => self.image(&mut pen.content, cells),
                Shape::Text(text) => {
                    pen.set_fill(text.colour);
                    self.fonts.show(&mut pen.content, text);
                }
            }
        }
        pen.content.finish().into_vec()
    }

    fn image(&mut self, content: &mut Content, cells: &Cells) {
        let [across, down] = [cells.n_columns, cells.n_rows()].map(|count| (MIN_IMAGE_SIDE / count).max(1));
        let mut pixels = Vec::new();
        for row in cells.indices.chunks(cells.n_columns) {
            let start = pixels.len();
            row.iter().for_each(|&index| pixels.extend(repeat_n(index, across)));
            (1..down).for_each(|_| pixels.extend_from_within(start..start + row.len() * across));
        }
        let ((id, name), pixels) = (self.add_object(), deflate(&mut compressor(), &pixels));
        let mut image = self.file.pdf.image_xobject(id, &pixels);
        image.width((cells.n_columns * across) as i32).height((cells.n_rows() * down) as i32);
        image.bits_per_component(8).filter(Filter::FlateDecode);
        let mut space = image.insert(Name(b"ColorSpace")).array();
        space.items([Name(b"Indexed"), Name(b"DeviceRGB")]).item(cells.palette.len() as i32 - 1);
        space.item(Str(&cells.palette_bytes()));
        let [left, top, right, bottom] = edges(cells.area);
        content.save_state().transform([right - left, 0.0, 0.0, top - bottom, left, bottom]);
        content.x_object(Name(name.as_bytes())).restore_state();
    }

    fn finish(self, frame: &Scene, pages: Vec<Vec<u8>>) -> Vec<u8> {
        let Self { mut file, fonts, objects } = self;
        let (fonts, mut kids) = (fonts.embed(&mut file), Vec::new());
        let pages: Vec<_> =
            pages.into_par_iter().map_init(compressor, |own, page| deflate(own, &page)).collect();
        for operators in pages {
            let (page, contents) = (file.next.bump(), file.next.bump());
            file.pdf.stream(contents, &operators).filter(Filter::FlateDecode);
            let mut entries = file.pdf.page(page);
            entries.parent(PAGE_TREE).media_box(page_size(frame)).contents(contents);
            entries.pair(Name(b"Resources"), RESOURCES);
            kids.push(page);
        }
        let mut resources = file.pdf.indirect(RESOURCES).start::<Resources>();
        resources.fonts().pairs(fonts.iter().map(|(id, name)| (Name(name.as_bytes()), *id)));
        resources.x_objects().pairs(objects.iter().map(|(id, name)| (Name(name.as_bytes()), *id)));
        resources.finish();
        file.pdf.pages(PAGE_TREE).count(kids.len() as i32).kids(kids);
        file.pdf.catalog(CATALOG).pages(PAGE_TREE);
        file.pdf.finish()
    }
}

/// The operators of a page, and its colour of filling.
struct Pen {
    content: Content,
    fill: Option<Colour>,
}

impl Pen {
    fn set_fill(&mut self, colour: Colour) {
        if self.fill.replace(colour) != Some(colour) {
            let [red, green, blue] = channels(colour);
            self.content.set_fill_rgb(red, green, blue);
        }
    }

    fn rect(&mut self, area: Rect, colour: Colour) {
        let [left, top, right, bottom] = edges(area);
        // A viewer would draw a hairline.
        if left != right && top != bottom {
            self.set_fill(colour);
            self.content.rect(left, top, right - left, bottom - top).fill_nonzero();
        }
    }

    fn fill(&mut self, outlines: impl IntoIterator<Item: IntoIterator<Item = Point>>, colour: Colour) {
        self.set_fill(colour);
        self.trace(outlines).fill_nonzero();
    }

    fn stroke(
        &mut self,
        lines: impl IntoIterator<Item: IntoIterator<Item = Point>>,
        width: f32,
        colour: Colour,
    ) {
        let [red, green, blue] = channels(colour);
        self.content.set_stroke_rgb(red, green, blue).set_line_width(units(width));
        self.trace(lines).stroke();
    }

    fn trace(&mut self, lines: impl IntoIterator<Item: IntoIterator<Item = Point>>) -> &mut Content {
        for (index, point) in lines.into_iter().flat_map(|line| line.into_iter().enumerate()) {
            let [x, y] = point.map(units);
            if index == 0 {
                self.content.move_to(x, y)
            } else {
                self.content.line_to(x, y)
            };
        }
        &mut self.content
    }
}

/// NaN becomes 0, since a file with one would not open.
fn units(points: f32) -> f32 {
    (points * UNITS_PER_POINT).round() as i32 as f32
}

/// Left, top, right and bottom, in units.
fn edges(area: Rect) -> [f32; 4] {
    [area.x, area.y, area.right(), area.bottom()].map(units)
}

/// Four decimals tell all 256 levels apart, whether a viewer rounds them or cuts them off.
fn channels(colour: Colour) -> [f32; 3] {
    colour.0.map(|level| (u32::from(level) * 10_000).div_ceil(255) as f32 / 1e4)
}

fn page_size(scene: &Scene) -> pdf_writer::Rect {
    pdf_writer::Rect::new(0.0, 0.0, scene.width, scene.height)
}

fn compressor() -> Compressor {
    Compressor::new(CompressionLvl::new(1).expect("a valid level"))
}

fn deflate(compressor: &mut Compressor, bytes: &[u8]) -> Vec<u8> {
    let mut deflated = vec![0; compressor.zlib_compress_bound(bytes.len())];
    let len = compressor.zlib_compress(bytes, &mut deflated).expect("the buffer has the bound's size");
    deflated[..len].to_vec()
}
