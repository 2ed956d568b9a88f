//! The tables that run person by person: tracts, genome-wide shares, parents, and how each sample fared.

use std::{
    fmt::{self, Write as _},
    io::Write,
};

use alloy::{CallKind, Doubt, Undated};
use anyhow::{Context, Result};
use formats::cell::text_cell;

use crate::{
    local::{DatedGroup, Large, Painting, PhaseUse, Results, Tract},
    output::{
        OutputFolder,
        number::{push_fixed, push_whole},
    },
};

pub fn write(out: &OutputFolder, results: &Results) -> Result<()> {
    let names: Vec<_> = results.inputs.populations.iter().map(|name| text_cell(name)).collect();
    let chromosomes =
        Vec::from_iter(results.inputs.genome.chromosomes.iter().map(|each| text_cell(&each.name)));
    let populations = names.join("\t");
    let mut tables = vec![
        (
            "tracts.tsv",
            "sample\thaplotype\tchrom\tstart\tend\tstart_cm\tend_cm\tpopulation\tposterior".to_owned(),
        ),
        ("global.tsv", format!("sample\t{populations}")),
        (
            "samples.tsv",
            format!(
                "sample\tn_calls\tphase\thaploid_chromosomes\tswitches\tmisfit\tfits\tploidy\t{}\tundated\trelatives\tevidence\tmissed_heterozygotes",
                date_headings(results)
            ),
        ),
    ];
    if results.config.separate_parents {
        tables.push(("parents.tsv", format!("sample\tparent\tgenerations\t{populations}")));
    }
    let has_tracts = !results.config.skip.contains(&Large::Tracts);
    let create = |name: &str| -> Result<Box<dyn Write>> {
        Ok(if has_tracts || name != "tracts.tsv" {
            Box::new(out.create(name)?)
        } else {
            Box::new(std::io::sink())
        })
    };
    let mut files = tables.iter().map(|(name, _)| create(name)).collect::<Result<Vec<_>>>()?;
    let unwritable = |name: &str| format!("{}: cannot write", out.path().join(name).display());

    let mut write = |rows: Vec<String>| {
        let mut all = files.iter_mut().zip(rows).zip(&tables);
        all.try_for_each(|((file, rows), (name, _))| {
            file.write_all(rows.as_bytes()).with_context(|| unwritable(name))
        })
    };
    write(tables.iter().map(|(_, header)| format!("{header}\n")).collect())?;

    let push_rows = |rows: &mut [String], painting: &Painting| {
        let id = text_cell(&painting.person.id);
        for Tract { call, bp, cm, .. } in painting.tracts.iter().filter(|_| has_tracts) {
            let (chrom, name) =
                (&*chromosomes[call.chromosome as usize], &*names[usize::from(call.population)]);
            let row = &mut rows[0];
            row.push_str(&id);
            push_whole(row, call.haplotype);
            row.extend(["\t", chrom]);
            bp.iter().for_each(|&bp| push_whole(row, bp));
            cm.iter().for_each(|&cm| push_fixed(row, cm, 5));
            row.extend(["\t", name]);
            push_fixed(row, call.posterior.into(), 4);
            row.push('\n');
        }
        writeln!(rows[1], "{id}{}", cells(&painting.shares))?;
        writeln!(rows[2], "{id}\t{}", sample_cells(painting, results))?;
        for (number, parent) in
            painting.calls.parents.iter().enumerate().filter(|_| results.config.separate_parents)
        {
            writeln!(
                rows[3],
                "{id}\t{number}\t{:.1}{}",
                parent.generations,
                cells(&parent.proportions(names.len()))
            )?;
        }
        fmt::Result::Ok(())
    };
    let format = |paintings: Vec<Painting>| {
        let mut rows = vec![String::new(); tables.len()];
        paintings.iter().try_for_each(|painting| push_rows(&mut rows, painting))?;
        Ok(rows)
    };
    results.map_people(format, write)?;
    files
        .iter_mut()
        .zip(&tables)
        .try_for_each(|(file, (name, _))| file.flush().with_context(|| unwritable(name)))
}

fn cells(shares: &[f64]) -> String {
    shares.iter().map(|share| format!("\t{share:.6}")).collect()
}

fn sample_cells(painting: &Painting, results: &Results) -> String {
    let phase = match painting.phase() {
        PhaseUse::None => "none",
        PhaseUse::Ignored => "ignored",
        PhaseUse::Used => "used",
    };
    let n_switches = painting.tracts.iter().filter(|tract| tract.call.start > 0).count();
    let (misfit, fits) = match painting.calls.misfit {
        Some(misfit) => (format!("{:.3}", misfit.ratio), if misfit.is_poor() { "no_source" } else { "yes" }),
        None => ("NA".to_owned(), "too_few_calls"),
    };
    let ploidy = match &painting.calls.kinds {
        kinds if kinds.contains(&CallKind::PseudoHaploid) => "pseudo-haploid",
        kinds if kinds.iter().any(|kind| kind.shows_heterozygotes()) => "diploid",
        _ => "haploid",
    };
    let undated = match painting.calls.date {
        Ok(_) => "NA",
        Err(Undated::Unadmixed) => "unadmixed",
        Err(Undated::ShortChromosomes) => "short_chromosomes",
        Err(Undated::Given) => "given",
    };
    let relatives =
        painting.calls.relatives.iter().map(|&index| &*results.inputs.reference_people[index as usize].id);
    let relatives =
        Some(Vec::from_iter(relatives).join(",")).filter(|ids| !ids.is_empty()).unwrap_or("NA".to_owned());
    let evidence = match painting.calls.doubt {
        _ if !painting.calls.kinds.contains(&CallKind::Uncertain) => "calls\tNA".to_owned(),
        Doubt { missed, has_likelihoods: true, .. } => format!("likelihoods\t{missed:.3}"),
        Doubt { missed, .. } => format!("calls\t{missed:.3}"),
    };
    format!(
        "{}\t{phase}\t{}\t{n_switches}\t{misfit}\t{fits}\t{ploidy}{}\t{undated}\t{}\t{evidence}",
        painting.person.n_calls,
        painting.n_haploid(),
        date_cells(&painting.dated(), results),
        text_cell(&relatives)
    )
}

/// A row for everyone, and one for each group.
pub fn write_group_dates(file: &mut dyn Write, results: &Results) -> std::io::Result<()> {
    writeln!(file, "group\tn\tn_dated\t{}", date_headings(results))?;
    let groups = results.totals.groups.iter().map(|(name, group)| (name.as_str(), group));
    [("(all)", &results.totals.everyone)].into_iter().chain(groups).try_for_each(|(name, group)| {
        writeln!(
            file,
            "{}\t{}\t{}{}",
            text_cell(name),
            group.n_people,
            group.n_dated,
            date_cells(group, results)
        )
    })
}

fn date_headings(results: &Results) -> String {
    let years =
        results.config.dates.as_ref().map_or("", |_| "\tadmixture_bp\tadmixture_bp_low\tadmixture_bp_high");
    format!("generations\tgenerations_low\tgenerations_high{years}")
}

fn date_cells(group: &DatedGroup, Results { config, .. }: &Results) -> String {
    let cells = |values: Option<[f64; 3]>, decimals: usize| {
        values.map_or("\tNA".repeat(3), |values| values.map(|value| format!("\t{value:.decimals$}")).concat())
    };
    let years = config.dates.as_ref().map(|_| cells(group.years_bp(config.generation_years()), 0));
    cells(group.date().map(|date| [date.generations, date.low, date.high]), 1) + &years.unwrap_or_default()
}
