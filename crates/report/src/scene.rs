//! A figure as a list of shapes, in points (1/72 inch) from the top left corner.

use serde::Serialize;

use crate::colour::{Colour, INK};
use crate::font;

pub type Point = [f32; 2];

/// 180 mm, a journal's full page.
pub const FULL_WIDTH: f32 = 510.0;
/// 88 mm, a journal's single column.
pub const COLUMN_WIDTH: f32 = 250.0;
/// The size of titles and legends.
pub const TEXT_SIZE: f32 = 7.5;
/// The size of tick labels and names.
pub const SMALL_SIZE: f32 = 6.5;
/// The full height of a stacked bar, in the units of [`Stack::levels`].
pub const FULL_LEVEL: u16 = 1000;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rect {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
}

impl Rect {
    pub fn new(x: f32, y: f32, width: f32, height: f32) -> Self {
        Self { x, y, width, height }
    }

    pub fn right(&self) -> f32 {
        self.x + self.width
    }

    pub fn bottom(&self) -> f32 {
        self.y + self.height
    }

    pub fn holds(&self, [x, y]: Point) -> bool {
        (self.x..=self.right()).contains(&x) && (self.y..=self.bottom()).contains(&y)
    }

    pub fn overlaps(&self, other: Self) -> bool {
        self.x < other.right() && other.x < self.right() && self.y < other.bottom() && other.y < self.bottom()
    }

    pub fn corners(&self) -> [Point; 4] {
        [[self.x, self.y], [self.right(), self.y], [self.right(), self.bottom()], [self.x, self.bottom()]]
    }
}

#[rustfmt::skip]
const CROSS: [Point; 12] = [
    [0.0, -0.3], [0.9, -1.2], [1.2, -0.9], [0.3, 0.0], [1.2, 0.9], [0.9, 1.2],
    [0.0, 0.3], [-0.9, 1.2], [-1.2, 0.9], [-0.3, 0.0], [-1.2, -0.9], [-0.9, -1.2],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    Circle,
    Triangle,
    Square,
    Diamond,
    Cross,
}

impl Marker {
    /// The corners of a polygon about as large as the circle of the given radius; none for the circle.
    pub fn corners(self, radius: f32) -> Vec<Point> {
        let unit: &[Point] = match self {
            Self::Circle => &[],
            Self::Triangle => &[[0.0, -1.45], [1.26, 0.73], [-1.26, 0.73]],
            Self::Square => &[[-0.88, -0.88], [0.88, -0.88], [0.88, 0.88], [-0.88, 0.88]],
            Self::Diamond => &[[0.0, -1.25], [1.25, 0.0], [0.0, 1.25], [-1.25, 0.0]],
            Self::Cross => &CROSS,
        };
        unit.iter().map(|corner| corner.map(|c| c * radius)).collect()
    }
}

/// Which part of a text lies at its position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone, Debug)]
pub struct Text {
    /// On the baseline.
    pub at: Point,
    pub content: String,
    pub size: f32,
    pub anchor: Anchor,
    /// Anticlockwise.
    pub degrees: f32,
    pub colour: Colour,
}

impl Text {
    pub fn turned(&mut self, degrees: f32) -> &mut Self {
        self.degrees = degrees;
        self
    }

    pub fn coloured(&mut self, colour: Colour) -> &mut Self {
        self.colour = colour;
        self
    }

    /// Where the first glyph begins.
    pub fn start(&self) -> Point {
        let before = match self.anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => font::width(&self.content, self.size) / 2.0,
            Anchor::End => font::width(&self.content, self.size),
        };
        let (sin, cos) = self.degrees.to_radians().sin_cos();
        [self.at[0] - before * cos, self.at[1] + before * sin]
    }
}

/// Adjacent stacked bars. They are one shape so that no back end leaves seams between them.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The left edge of each bar, then the right edge of the last.
    pub edges: Vec<f32>,
    pub top: f32,
    pub height: f32,
    /// From the bottom layer up.
    pub colours: Vec<Colour>,
    /// For each bar, the level at which each layer ends, out of [`FULL_LEVEL`].
    pub levels: Vec<u16>,
    /// Above the top layer.
    pub background: Colour,
}

impl Stack {
    pub fn area(&self) -> Rect {
        Rect::new(self.edges[0], self.top, self.edges[self.edges.len() - 1] - self.edges[0], self.height)
    }

    pub fn y_at(&self, level: u16) -> f32 {
        self.top + self.height * (1.0 - f32::from(level) / f32::from(FULL_LEVEL))
    }

    /// A layer's skyline, as the level and right edge of each flat run. Skylines filled down to the floor,
    /// top layer first, make the picture. One drops to the floor where its layer is empty.
    pub fn skyline(&self, layer: usize) -> Vec<(u16, f32)> {
        let mut runs: Vec<(u16, f32)> = Vec::new();
        for (bar, &right) in self.levels.chunks(self.colours.len()).zip(&self.edges[1..]) {
            let level = if layer > 0 && bar[layer] == bar[layer - 1] { 0 } else { bar[layer] };
            match runs.last_mut() {
                Some(run) if run.0 == level => run.1 = right,
                _ => runs.push((level, right)),
            }
        }
        runs
    }

    /// The skylines as polygons, in the order of painting.
    pub fn layers(&self) -> impl Iterator<Item = (Vec<Point>, Colour)> {
        let y = |level: u16| self.y_at(level);
        self.colours.iter().enumerate().rev().map(move |(layer, &colour)| {
            let mut outline = vec![[self.edges[0], y(0)]];
            for (level, right) in self.skyline(layer) {
                outline.extend([[outline[outline.len() - 1][0], y(level)], [right, y(level)]]);
            }
            outline.push([self.area().right(), y(0)]);
            (outline, colour)
        })
    }
}

/// A grid of flat colours, which vector files hold as an image.
#[derive(Clone, Debug)]
pub struct Cells {
    pub area: Rect,
    pub n_columns: usize,
    /// Indices into the palette, row by row.
    pub indices: Vec<u8>,
    pub palette: Vec<Colour>,
}

impl Cells {
    pub fn n_rows(&self) -> usize {
        self.indices.len() / self.n_columns
    }

    pub fn palette_bytes(&self) -> Vec<u8> {
        self.palette.iter().flat_map(|colour| colour.0).collect()
    }
}

#[derive(Clone, Debug)]
pub enum Shape {
    Rect(Rect, Colour),
    /// With round ends and joins.
    Line {
        points: Vec<Point>,
        width: f32,
        colour: Colour,
    },
    Markers {
        points: Vec<Point>,
        marker: Marker,
        radius: f32,
        colour: Colour,
    },
    Stack(Stack),
    Cells(Cells),
    Text(Text),
}

/// What the page tells a reader who points at a place. `page.js` reads these.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Hover {
    /// The nearest spot within reach.
    Spots { spots: Vec<(i32, i32, String)> },
    /// Equal horizontal bands of an area.
    Rows { area: Rect, labels: Vec<String> },
    /// A symmetric matrix: its lower triangle, row by row, in thousandths.
    Matrix { area: Rect, labels: Vec<String>, values: Vec<Option<i16>> },
    /// Panels of stacked bars that share their columns.
    Bars {
        edges: Vec<f32>,
        labels: Vec<String>,
        names: Vec<String>,
        colours: Vec<Colour>,
        panels: Vec<BarValues>,
    },
}

impl Hover {
    /// Positions are kept in tenths of a point, which is short to write.
    pub fn spots(spots: impl IntoIterator<Item = (Point, String)>) -> Self {
        let tenths = |value: f32| (value * 10.0).round() as i32;
        Self::Spots { spots: spots.into_iter().map(|([x, y], text)| (tenths(x), tenths(y), text)).collect() }
    }
}

/// The numbers behind one panel of bars, in thousandths, bar by bar.
#[derive(Clone, Debug, Serialize)]
pub struct BarValues {
    pub top: f32,
    pub height: f32,
    pub shares: Vec<u16>,
    /// Empty where there are no standard errors.
    pub errors: Vec<u16>,
}

#[derive(Clone, Debug)]
pub struct Scene {
    pub width: f32,
    pub height: f32,
    /// Later shapes cover earlier ones.
    pub shapes: Vec<Shape>,
    pub hovers: Vec<Hover>,
}

impl Scene {
    /// The height is set once the content is laid out.
    pub fn new(width: f32) -> Self {
        Self { width, height: 0.0, shapes: Vec::new(), hovers: Vec::new() }
    }

    pub fn rect(&mut self, rect: Rect, colour: Colour) {
        self.shapes.push(Shape::Rect(rect, colour));
    }

    /// Points that are not finite are left out, here and in [`Scene::markers`].
    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, width: f32, colour: Colour) {
        let points = finite(points);
        if points.len() > 1 {
            self.shapes.push(Shape::Line { points, width, colour });
        }
    }

    pub fn markers(
        &mut self,
        points: impl IntoIterator<Item = Point>,
        marker: Marker,
        radius: f32,
        colour: Colour,
    ) {
        let points = finite(points);
        if !points.is_empty() {
            self.shapes.push(Shape::Markers { points, marker, radius, colour });
        }
    }

    /// Adds level, dark text, and returns it to be turned or coloured.
    pub fn text(&mut self, at: Point, content: &str, size: f32, anchor: Anchor) -> &mut Text {
        // XML has no way to write most control characters.
        let content = content.replace(|c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'), " ");
        self.shapes.push(Shape::Text(Text { at, content, size, anchor, degrees: 0.0, colour: INK }));
        let Some(Shape::Text(text)) = self.shapes.last_mut() else { unreachable!() };
        text
    }
}

fn finite(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    points.into_iter().filter(|point| point.iter().all(|c| c.is_finite())).collect()
}
