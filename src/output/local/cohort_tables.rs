//! The ancestry scan, and the shares of each chromosome.

use std::io::{self, Write};

use anyhow::{Context, Result};
use formats::cell::text_cell;

use crate::{
    local::{ChromosomeMeans, Painting, Results, Scan, Test},
    output::{OutputFolder, number::push_fixed},
};

/// The name of the autosomes together, where a chromosome's would stand.
const AUTOSOMES: &str = "autosomes";

fn number(value: f64, decimals: usize) -> String {
    if value.is_finite() { format!("{value:.decimals$}") } else { "NA".to_owned() }
}

pub fn write_scan(file: &mut dyn Write, Results { inputs, .. }: &Results, scan: &Scan) -> io::Result<()> {
    writeln!(
        file,
        "chrom\tstart\tend\tpopulation\tshare\tz\tquality\tn_markers\texpected\tlow\thigh\tsignificant"
    )?;
    for place in &scan.places {
        let (chrom, [start, end]) = (text_cell(&inputs.genome.chromosomes[place.chromosome].name), place.bp);
        for (name, &Test { share, z, expected, band: [low, high] }) in
            inputs.populations.iter().zip(&place.tests)
        {
            let (name, passes) = (text_cell(name), if z.abs() > scan.threshold { "yes" } else { "no" });
            let null = [expected, low, high].map(|share| number(share, 5)).join("\t");
            let (z, quality, n_markers) = (number(z, 3), place.quality, place.n_markers);
            writeln!(
                file,
                "{chrom}\t{start}\t{end}\t{name}\t{share:.5}\t{z}\t{quality:.4}\t{n_markers}\t{null}\t{passes}"
            )?;
        }
    }
    Ok(())
}

pub fn write_means(
    file: &mut dyn Write,
    Results { inputs, .. }: &Results,
    means: &ChromosomeMeans,
) -> io::Result<()> {
    writeln!(file, "chrom\tpopulation\tn\tshare\tse")?;
    let each =
        inputs.genome.chromosomes.iter().map(|chromosome| chromosome.name.as_str()).zip(&means.chromosomes);
    for (chrom, mean) in each.chain([(AUTOSOMES, &means.autosomes), ("X_minus_autosomes", &means.x_excess)]) {
        for (name, (share, error)) in inputs.populations.iter().zip(mean.estimates()) {
            writeln!(
                file,
                "{}\t{}\t{}\t{share:.6}\t{}",
                text_cell(chrom),
                text_cell(name),
                mean.n_people,
                number(error, 6)
            )?;
        }
    }
    Ok(())
}

pub fn write_by_chromosome(out: &OutputFolder, results @ Results { inputs, .. }: &Results) -> Result<()> {
    const NAME: &str = "chromosomes.tsv";
    let mut file = out.create(NAME)?;
    let mut write = || -> Result<()> {
        let names: Vec<_> = inputs.populations.iter().map(|name| text_cell(name)).collect();
        writeln!(file, "sample\tchrom\tcm\t{}", names.join("\t"))?;
        let format = |paintings: Vec<Painting>| {
            let mut rows = String::new();
            for painting in &paintings {
                let id = text_cell(&painting.person.id);
                for part in painting.by_chromosome() {
                    let chrom =
                        part.chromosome.map_or(AUTOSOMES, |index| &inputs.genome.chromosomes[index].name);
                    rows.extend([&*id, "\t", &*text_cell(chrom)]);
                    push_fixed(&mut rows, part.cm, 2);
                    part.shares.iter().for_each(|&share| push_fixed(&mut rows, share, 4));
                    rows.push('\n');
                }
            }
            Ok(rows)
        };
        results.map_people(format, |rows| Ok(file.write_all(rows.as_bytes())?))?;
        Ok(file.flush()?)
    };
    write().with_context(|| format!("{}: cannot write", out.path().join(NAME).display()))
}
