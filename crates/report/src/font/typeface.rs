//! Which font sets a character.

use std::sync::{LazyLock, OnceLock};

use fontdb::{Database, FaceInfo, Style};
use rustybuzz::ttf_parser::Face;

/// It covers Latin with its accents, Greek and Cyrillic.
pub static NOTO_SANS: LazyLock<Typeface> =
    LazyLock::new(|| Typeface::new(notosans::REGULAR_TTF, 0).expect("the embedded font is valid"));

/// Plain sans-serif faces first. They are listed only once a name needs one, since a desktop has thousands.
static SYSTEM: LazyLock<Vec<Typeface>> = LazyLock::new(|| {
    let mut database = Database::new();
    database.load_system_fonts();
    let mut faces: Vec<FaceInfo> = database.faces().cloned().collect();
    faces.sort_by_cached_key(|face| {
        let name = face.post_script_name.clone();
        (
            face.style != Style::Normal,
            face.weight.0.abs_diff(400),
            face.monospaced,
            !name.contains("Sans"),
            name,
        )
    });
    let open = |face: &FaceInfo| {
        // SAFETY: the file is mapped, and installed fonts are replaced, not changed in place.
        let (data, index) = unsafe { database.make_shared_face_data(face.id) }?;
        Typeface::new((**Box::leak(Box::new(data))).as_ref(), index)
    };
    faces.iter().filter_map(open).collect()
});

pub struct Typeface {
    pub data: &'static [u8],
    /// Its place in a file that holds several.
    pub index: u32,
    pub face: Face<'static>,
    shaper: OnceLock<rustybuzz::Face<'static>>,
}

impl Typeface {
    /// None for a font of bitmaps, which has no outlines to draw.
    fn new(data: &'static [u8], index: u32) -> Option<Self> {
        let face = Face::parse(data, index).ok()?;
        let has_outlines = face.tables().glyf.is_some() || face.tables().cff.is_some();
        has_outlines.then(|| Self { data, index, face, shaper: OnceLock::new() })
    }

    /// The first font that has the character; failing that, Noto Sans draws an empty box.
    pub fn of(character: char) -> &'static Self {
        let fallback = || SYSTEM.iter().find(|typeface| typeface.has(character));
        if NOTO_SANS.has(character) { &NOTO_SANS } else { fallback().unwrap_or(&NOTO_SANS) }
    }

    pub fn has(&self, character: char) -> bool {
        self.face.glyph_index(character).is_some()
    }

    /// A length in the font's units, as a share of the font size.
    pub fn in_ems(&self, units: i32) -> f32 {
        units as f32 / f32::from(self.face.units_per_em())
    }

    pub fn shaper(&self) -> &rustybuzz::Face<'static> {
        self.shaper.get_or_init(|| rustybuzz::Face::from_face(self.face.clone()))
    }
}
