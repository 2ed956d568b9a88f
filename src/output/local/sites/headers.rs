//! The names and first lines of the files that run along the genome.

use cohort::local::Inputs;
use formats::cell::text_cell;
use stripes::Table;

/// The name and header of each file of a table, in the order of its rows.
pub fn files(table: Table, inputs: &Inputs) -> Vec<(String, String)> {
    let names = plain_names(inputs);
    let (name, header) = match table {
        Table::Pairs => {
            let heading =
                |(a, b): (usize, usize)| format!("\t{}", text_cell(&format!("{}/{}", names[a], names[b])));
            let pairs: String = alloy::pairs(names.len()).map(heading).collect();
            ("pairs.tsv.gz", format!("sample\tchrom\tstart\tend\tn_markers{pairs}\n"))
        }
        Table::Fb => ("ancestry.fb.tsv", fb(inputs, &names)),
        Table::Vcf => ("ancestry.anc.vcf.gz", vcf(inputs)),
        Table::Frequencies => {
            let columns: String =
                names.iter().map(|name| format!("\tAC_{name}\tAN_{name}\tAF_{name}")).collect();
            ("frequencies.tsv.gz", format!("chrom\tpos\tid\tref\talt{columns}\n"))
        }
        Table::Tractor => {
            let header = format!("CHROM\tPOS\tID\tREF\tALT{}\n", sample_columns(inputs));
            let both = |code| {
                ["dosage", "hapcount"]
                    .map(|kind| (format!("tractor.anc{code}.{kind}.txt.gz"), header.clone()))
            };
            return (0..names.len()).flat_map(both).collect();
        }
    };
    vec![(name.to_owned(), header)]
}

fn fb(inputs: &Inputs, names: &[String]) -> String {
    let haplotypes = inputs.cohort.people.iter().flat_map(|person| [(&person.id, 1), (&person.id, 2)]);
    let columns: String = haplotypes
        .flat_map(|(id, haplotype)| names.iter().map(move |name| format!("\t{id}:::hap{haplotype}:::{name}")))
        .collect();
    format!(
        "#reference_panel_population:\t{}\nchromosome\tphysical_position\tgenetic_position\tgenetic_marker_index{columns}\n",
        names.join("\t")
    )
}

fn vcf(inputs: &Inputs) -> String {
    let mut lines =
        vec!["##fileformat=VCFv4.2".to_owned(), format!("##source=driftmix {}", env!("CARGO_PKG_VERSION"))];
    lines.extend(
        inputs.genome.chromosomes.iter().map(|chromosome| format!("##contig=<ID={}>", chromosome.name)),
    );
    lines.extend([
        r#"##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">"#.to_owned(),
        r#"##FORMAT=<ID=AN1,Number=1,Type=Integer,Description="Ancestry of the first allele">"#.to_owned(),
        r#"##FORMAT=<ID=AN2,Number=1,Type=Integer,Description="Ancestry of the second allele">"#.to_owned(),
        format!("##ANCESTRY=<{}>", population_codes(inputs, ",")),
        format!("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT{}\n", sample_columns(inputs)),
    ]);
    lines.join("\n")
}

fn sample_columns(inputs: &Inputs) -> String {
    inputs.cohort.people.iter().map(|person| format!("\t{}", person.id)).collect()
}

/// The populations' names without the characters that part the fields of other programs' headers.
pub fn plain_names(inputs: &Inputs) -> Vec<String> {
    let is_separator = |c: char| c.is_whitespace() || c.is_control() || ",=<>:/\"".contains(c);
    let mut names: Vec<String> = Vec::new();
    for name in &inputs.populations {
        let mut name = name.replace(is_separator, "_");
        while names.contains(&name) {
            name.push('_');
        }
        names.push(name);
    }
    names
}

/// `A=0` and so on.
pub fn population_codes(inputs: &Inputs, separator: &str) -> String {
    let codes = plain_names(inputs).into_iter().enumerate().map(|(code, name)| format!("{name}={code}"));
    codes.collect::<Vec<_>>().join(separator)
}
