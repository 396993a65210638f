//! SystemDS's XML configuration.

use std::path::Path;
use std::time::Duration;

use ferrodml_compiler::Pass;
use ferrodml_compiler::sources::Files;
use ferrodml_kernels::compressed::{Kinds, When};
use ferrodml_runtime::FileSystem;

use super::{EngineBuilder, Optimization};

/// Settings at which SystemDS does what ferrodml always does.
const ALWAYS_SO: [(&str, &str); 17] = [
    ("async.checkpoint", "true"),
    ("federated.ssl", "true"),
    ("federated.planner", "runtime"),
    ("federated.compression", "none"),
    ("federated.readcache", "false"),
    ("cp.parallel.ops", "true"),
    ("cp.parallel.io", "true"),
    ("parallel.encode", "true"),
    ("codegen.enabled", "true"),
    ("compressed.linalg.intermediate", "true"),
    ("compressed.costmodel", "auto"),
    ("compressed.costmodel", "memory"),
    ("compressed.cocode", "auto"),
    ("compressed.overlapping", "false"),
    ("compressed.lossy", "false"),
    ("native.blas", "none"),
    ("floating.point.precision", "double"),
];

/// Applies a configuration file where the builder has no setting of its own. Gives a warning of keys without effect.
pub fn apply(path: &Path, builder: &mut EngineBuilder) -> Result<Option<String>, String> {
    let name = path.display();
    let text = FileSystem.read(path);
    let text = text.map_err(|cause| format!("cannot read the configuration {name}: {cause}"))?;
    let limits = roxmltree::ParsingOptions { nodes_limit: 2_000, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(&text, limits)
        .map_err(|cause| format!("{name} is not valid XML: {cause}"))?;
    let mut idle = Vec::new();
    for element in document.root_element().children().filter(roxmltree::Node::is_element) {
        let (key, value) = (element.tag_name().name(), element.text().unwrap_or_default().trim());
        match set(key.strip_prefix("sysds.").unwrap_or_default(), value, builder) {
            Ok(true) => {}
            Ok(false) => idle.push(key),
            Err(expected) => return Err(format!("`{key}` in {name} takes {expected}, not `{value}`")),
        }
    }
    Ok((!idle.is_empty()).then(|| format!("these settings in {name} have no effect in ferrodml: {}", idle.join(", "))))
}

/// Whether the setting is honoured, or what it should have been.
fn set(key: &str, value: &str, builder: &mut EngineBuilder) -> Result<bool, &'static str> {
    match (key, &*value.to_lowercase()) {
        ("localtmpdir", _) if std::fs::create_dir_all(value).is_ok() && !value.is_empty() => {
            _ = builder.temp_dir.get_or_insert(value.into())
        }
        ("optlevel", _) => {
            let number = value.parse().ok().filter(|&level: &u8| level <= 7).ok_or("a level from 0 to 7")?;
            if builder.optimization.is_none() {
                builder.disabled.extend((number == 7).then(|| Pass::Fusion.name().into()));
                builder.always_saves_memory |= matches!(number, 3 | 4);
            }
            builder.optimization.get_or_insert(match number {
                0 => Optimization::None,
                // 5 is for debugging, which needs each operator as it was written.
                1 | 5 => Optimization::Memory,
                _ => Optimization::Full,
            });
        }
        ("compile.linearization", order) => match order {
            "min_intermediate" | "resource_aware_fast" | "resource_aware_optimal" => builder.always_saves_memory = true,
            // A plan runs stage by stage unless it is ordered for memory.
            "breadth_first" => builder.disabled.push(Pass::OperatorOrder.name().into()),
            "depth_first" | "pipeline_depth_first" | "max_parallelize" | "auto" => {}
            _ => return Err("an order such as `DEPTH_FIRST`, `BREADTH_FIRST` or `MIN_INTERMEDIATE`"),
        },
        ("async.prefetch" | "async.broadcast", word) => {
            let pass = if key == "async.prefetch" { Pass::Prefetch } else { Pass::Broadcast };
            let is_on: bool = word.parse().map_err(|_| "`true` or `false`")?;
            builder.disabled.extend((!is_on).then(|| pass.name().into()));
        }
        ("defaultblocksize", _) => {
            builder.settings.block_size =
                value.parse().ok().filter(|size| (1..=46_340).contains(size)).ok_or("a size from 1 to 46340")?
        }
        ("io.compression.encoding", "none" | "default") => builder.settings.compress_binary = value == "default",
        ("compressed.linalg", word) => {
            builder.compression.when = match word {
                "false" => When::Never,
                "true" => When::AllInputs,
                "auto" | "cost" | "workload" => When::WherePays,
                _ => return Err("`false`, `true`, `auto`, `cost` or `workload`"),
            }
        }
        ("compressed.transformencode", word) => {
            builder.compression.encodes_frames = word.parse().map_err(|_| "`true` or `false`")?
        }
        ("compressed.valid.compressions", words) => {
            let has = |start| words.split(',').any(|word| word.trim().starts_with(start));
            builder.compression.kinds =
                Kinds { codes: has("ddc"), exceptions: has("sdc") || has("ole"), runs: has("rle") }
        }
        ("federated.initialization.timeout" | "federated.timeout", seconds) => {
            let seconds = seconds
                .parse()
                .ok()
                .filter(|&own: &f64| own >= 1.0 || own == -1.0)
                .ok_or("a number of seconds from 1")?;
            // -1 is no limit.
            let limit =
                Duration::from_secs_f64(if seconds < 0.0 { u32::MAX.into() } else { seconds.min(u32::MAX.into()) });
            builder.site_timeouts[usize::from(key == "federated.timeout")] = Some(limit);
        }
        ("cp.parallel.ops", "false") => builder.threads = builder.threads.or(Some(1)),
        setting => return Ok(ALWAYS_SO.contains(&setting)),
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_for_transfers_switch_their_passes() {
        for (key, pass) in [("async.prefetch", Pass::Prefetch), ("async.broadcast", Pass::Broadcast)] {
            let mut builder = EngineBuilder::default();
            assert_eq!((set(key, "true", &mut builder), builder.disabled.len()), (Ok(true), 0));
            assert!(set(key, "FALSE", &mut builder) == Ok(true) && builder.disabled == [pass.name()]);
            assert!(set(key, "soon", &mut builder).is_err());
        }
    }
}
