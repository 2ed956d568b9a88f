//! The files with a row for each variant: `.P`, `.model` and `trajectories.tsv`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use cohort::Cohort;
use dystruct::{FLOOR, task::Exported};
use formats::{admixture, cell::text_cell, model};

use crate::{global::FrequencyStream, output::OutputFolder};

/// Stages the files of one K.
pub fn write(out: &OutputFolder, frequencies: &mut FrequencyStream, with_trajectories: bool) -> Result<()> {
    let rows = Rows { cohort: frequencies.cohort, header: frequencies.header.clone() };
    let (k, per_variant) = (rows.header.k, rows.header.per_variant());
    let cannot_write = || format!("{}: cannot write the frequencies of K = {k}", out.path().display());
    let (model_file, mut p) = (out.create(&format!("K{k}.model"))?, out.create(&format!("K{k}.P"))?);
    let mut trajectories =
        with_trajectories.then(|| out.create(&format!("K{k}.trajectories.tsv"))).transpose()?;
    let mut model =
        model::Writer::new(model_file, &rows.header, frequencies.variants()).with_context(cannot_write)?;
    let format = |first, wave: &Exported, pools: &[f32]| {
        let encoded = model::Encoded::new(&wave.means, pools, per_variant);
        (encoded, rows.p_rows(first, &wave.means), with_trajectories.then(|| (first, wave.clone())))
    };
    frequencies.map(with_trajectories, format, |(encoded, text, wave)| {
        let mut traced = trajectories.iter_mut().zip(wave);
        let traced = traced.try_for_each(|(file, (first, wave))| rows.write_trajectories(file, first, &wave));
        model.write(&encoded).and(p.write_all(&text)).and(traced).with_context(cannot_write)
    })?;
    let flushed = trajectories.map_or(Ok(()), |mut file| file.flush());
    model.finish().and(p.flush()).and(flushed).with_context(cannot_write)
}

/// What the rows of the text files need besides the frequencies.
struct Rows<'a> {
    cohort: &'a Cohort,
    header: model::Header,
}

impl Rows<'_> {
    /// The rows of the kept variants from `first` on, at the latest time point. Variants that were
    /// left out come with the kept one before them, and have their overall frequency.
    fn p_rows(&self, first: usize, means: &[f32]) -> Vec<u8> {
        let (cohort, k) = (self.cohort, self.header.k);
        let mut text = Vec::with_capacity(means.len() / self.header.per_variant() * k * "0.000000 ".len());
        let push_left_out = |text: &mut Vec<u8>, variants: std::ops::Range<usize>| {
            for frequency in &cohort.frequencies[variants] {
                admixture::push_row(text, std::iter::repeat_n(frequency.clamp(FLOOR, 1.0 - FLOOR), k));
            }
        };
        let input_index = |kept: usize| {
            cohort.kept_variants.get(kept).map_or(cohort.variants.len(), |&index| index as usize)
        };
        if first == 0 {
            push_left_out(&mut text, 0..input_index(0));
        }
        for (kept, means) in (first..).zip(means.chunks_exact(self.header.per_variant())) {
            admixture::push_row(&mut text, means[means.len() - k..].iter().map(|&m| f64::from(m)));
            push_left_out(&mut text, input_index(kept) + 1..input_index(kept + 1));
        }
        text
    }

    fn write_trajectories(&self, file: &mut impl Write, first: usize, wave: &Exported) -> io::Result<()> {
        let (k, per_variant) = (self.header.k, self.header.per_variant());
        if first == 0 {
            let numbered =
                |prefix: &str| (1..=k).map(|component| format!("\t{prefix}{component}")).collect::<String>();
            writeln!(
                file,
                "variant\tchrom\tpos\tallele\tother_allele\tyears_bp{}{}",
                numbered("frequency"),
                numbered("variance")
            )?;
        }
        let dates = self
            .header
            .years_bp
            .as_ref()
            .map_or(vec!["NA".to_owned()], |years| years.iter().map(|y| format!("{y:.1}")).collect());
        let variants = wave.means.chunks_exact(per_variant).zip(wave.variances.chunks_exact(per_variant));
        for (kept, (means, variances)) in (first..).zip(variants) {
            let variant = self.cohort.variant(kept);
            let [id, chrom, allele, other] =
                [variant.id, variant.chrom, variant.reference, variant.alternate].map(text_cell);
            for ((date, means), variances) in
                dates.iter().zip(means.chunks_exact(k)).zip(variances.chunks_exact(k))
            {
                write!(file, "{id}\t{chrom}\t{}\t{allele}\t{other}\t{date}", variant.pos)?;
                means.iter().try_for_each(|mean| write!(file, "\t{mean:.6}"))?;
                variances.iter().try_for_each(|variance| write!(file, "\t{variance:.3e}"))?;
                writeln!(file)?;
            }
        }
        Ok(())
    }
}
