//! Hands the results of `local` to the report.

mod cohort_parts;

use alloy::{GeneFlow, Method};
use anyhow::Result;

use report::{Narrative, Run, Table, counted, decimal, thousands};

use crate::local::{ChromosomeMeans, Results, Scan};
use crate::{
    Destination,
    output::OutputFolder,
    output::figures::{self, PROGRAM},
    words::list,
};

const ALLOY: &str = "Rodriguez JM, Bercovici S, Elmore M, Batzoglou S (2013). Ancestry inference in complex \
    admixtures via variable-length Markov chain linkage models. Journal of Computational Biology 20:199–211. \
    doi:10.1089/cmb.2012.0088";

const LI_AND_STEPHENS: &str = "Li N, Stephens M (2003). Modeling linkage disequilibrium and identifying recombination \
    hotspots using single-nucleotide polymorphism data. Genetics 165:2213–2233.";

/// Stages the page and the figures.
pub fn write(
    out: &OutputFolder,
    destination: &Destination,
    results: &Results,
    scan: &Scan,
    means: &ChromosomeMeans,
) -> Result<()> {
    let (samples, people, paintings) = cohort_parts::people(results)?;
    tracing::debug!("the tables are written");
    let page = report::local::Results {
        narrative: Narrative { command: destination.command_line(), ..narrative(results) },
        samples,
        people,
        paintings,
        by_chromosome: cohort_parts::by_chromosome(results, means),
        x_note: cohort_parts::x_note(results, means),
        scan: cohort_parts::scan(scan),
        reference_check: reference_check(results),
        group_order: Vec::new(),
    };
    figures::write(out, destination, Run::Local(Box::new(page)))
}

fn narrative(results: &Results) -> Narrative {
    let Results { inputs, .. } = results;
    let facts = [
        ("People", thousands(inputs.cohort.people.len())),
        ("Markers", thousands(inputs.genome.n_markers())),
        ("Sources", inputs.populations.len().to_string()),
        ("Generations", results.generations().map_or("NA".to_owned(), |generations| decimal(generations, 1))),
    ];
    let dropped = [
        ("Samples", &inputs.query.dropped.samples),
        ("Variants", &inputs.query.dropped.variants),
        ("Reference samples", &inputs.reference.dropped.samples),
    ];
    Narrative {
        title: figures::title(results.config.query.name()),
        facts: facts.map(|(label, value)| (label.to_owned(), value)).into(),
        warnings: results.warnings.clone(),
        dropped: dropped.into_iter().flat_map(|(noun, causes)| figures::dropped(noun, causes)).collect(),
        methods: [data(results), method(results), history(results)].concat().join(" "),
        references: vec![ALLOY.to_owned(), LI_AND_STEPHENS.to_owned()],
        command: String::new(),
    }
}

fn reference_check(Results { inputs, confusion, .. }: &Results) -> Table {
    let row = |((name, size), shares): ((&String, &usize), &Vec<f64>)| {
        let percents = shares.iter().map(|share| format!("{}%", decimal(100.0 * share, 1)));
        [name.clone(), thousands(*size)].into_iter().chain(percents).collect()
    };
    let assigned = inputs.populations.iter().map(|name| format!("To {name}"));
    Table {
        caption: format!(
            "Where {} cM stretches of held-out reference haplotypes were assigned.",
            confusion.cm
        ),
        header: ["Population", "People"].map(str::to_owned).into_iter().chain(assigned).collect(),
        rows: inputs.populations.iter().zip(&inputs.panel_sizes).zip(&confusion.shares).map(row).collect(),
    }
}

fn data(Results { inputs, totals, config, screened, .. }: &Results) -> Vec<String> {
    let n_people = inputs.cohort.people.len();
    let panels = inputs.populations.iter().zip(&inputs.panel_sizes);
    let phase = match totals.n_phased {
        0 => "No phase of the samples was used.".to_owned(),
        count if count == n_people => "The samples' phase was used.".to_owned(),
        count => format!("Phase was used for {}.", counted(count, "sample")),
    };
    let mut sentences = vec![
        format!(
            "We inferred local ancestry with {PROGRAM} for {} at {} on {}.",
            counted(n_people, "sample"),
            counted(inputs.genome.n_markers(), "marker"),
            counted(inputs.genome.chromosomes.len(), "chromosome")
        ),
        format!(
            "The reference panel held {}.",
            list(panels.map(|(name, &size)| format!("{name} (n = {})", thousands(size))))
        ),
        phase,
    ];
    let n_screened = |status| screened.iter().filter(|person| person.status == status).count();
    sentences.extend((!config.trust_labels && config.method == crate::local::Method::TwoLayer).then(|| {
        format!(
            "Each reference sample was checked against the others: {} were dropped, and {} had foreign segments masked.",
            n_screened(alloy::Status::Dropped),
            n_screened(alloy::Status::Masked)
        )
    }));
    sentences.extend((totals.n_pseudo_haploid > 0).then(|| {
        format!(
            "We modelled {} as diploid with one random allele seen at each site.",
            counted(totals.n_pseudo_haploid, "pseudo-haploid sample")
        )
    }));
    sentences.extend((totals.n_with_likelihoods > 0).then(|| {
        format!(
            "We used genotype likelihoods in place of calls for {}.",
            counted(totals.n_with_likelihoods, "sample")
        )
    }));
    sentences.extend((totals.n_shallow > 0).then(|| {
        format!(
            "We estimated a rate of missed heterozygotes for {} of low depth.",
            counted(totals.n_shallow, "sample")
        )
    }));
    sentences.extend(config.cm_per_mb.map(|rate| format!("We assumed {rate} cM per Mb throughout.")));
    sentences
}

fn method(Results { settings, model, .. }: &Results) -> Vec<String> {
    let (model, error_rate) = match settings.method {
        Method::Published { error_rate, .. } => ("ALLOY (Rodriguez et al. 2013)", error_rate),
        Method::TwoLayer if model.calibration().uses_haplotypes() => (
            "a hidden Markov model of ancestry over the haplotype-copying model of Li and Stephens (2003), with unphased \
             samples phased internally against the reference, and pooled with the haplotype graphs of ALLOY (Rodriguez et \
             al. 2013) where the sources are distinct",
            settings.error_rate,
        ),
        Method::TwoLayer => {
            ("a hidden Markov model of ancestry over the sources' allele frequencies", settings.error_rate)
        }
    };
    let spacing = settings.thinning.spacing;
    let thinning = (spacing > 0.0).then(|| format!("One marker in each {spacing} cM entered the model."));
    let model = format!("We used {model}, with an error rate of {error_rate} (seed {}).", settings.seed);
    [model].into_iter().chain(thinning).collect()
}

fn history(results: &Results) -> Vec<String> {
    let assumed = &results.assumptions;
    let origin = |is_given| if is_given { "assumed" } else { "estimated" };
    let flow = match assumed.gene_flow {
        GeneFlow::Pulse => "one pulse",
        GeneFlow::Continuous => "continuous gene flow that began",
    };
    let shares = results.inputs.populations.iter().zip(results.proportions());
    let date = match (assumed.generations, results.totals.everyone.date()) {
        (Some(generations), _) => format!("{} generations ago (assumed)", decimal(generations, 1)),
        (None, Some(date)) => format!(
            "at a date fitted for each sample, which pooled was {} generations ago (95% interval {} to {})",
            decimal(date.generations, 1),
            decimal(date.low, 1),
            decimal(date.high, 1)
        ),
        (None, None) => "at a date that could not be estimated".to_owned(),
    };
    let history = format!(
        "Admixture was modelled as {flow} {date}, with proportions of {} ({}).",
        list(shares.map(|(name, &share)| format!("{} {name}", decimal(share, 3)))),
        origin(assumed.proportions.is_some())
    );
    let parents = assumed.separate_parents.then(|| "Each parent's history was fitted separately.".to_owned());
    [history].into_iter().chain(parents).collect()
}
