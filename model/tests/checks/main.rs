//! The checks, on snapshots of real providers with one thing changed at a time.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the verdict")]

/// Expects each row's verdict, with its check's name and some of its words. It does not compile
/// unless every variant of the enum has a row.
macro_rules! verdicts {
    ($kind:ty: $($pattern:pat, $check:literal, $words:literal => $found:expr;)*) => {{
        #[allow(unreachable_patterns)]
        let _every_variant = |verdict: $kind| match verdict {
            $($pattern => {})*
        };
        $(
            let found: Vec<$kind> = $found;
            assert!(matches!(found[..], [$pattern]), "{}: {found:#?}", $words);
            assert!(found[0].to_string().contains($words), "{}: {}", $words, found[0]);
            assert_eq!(crate::world::Named::name(&found[0]), $check, "{}", $words);
        )*
    }};
}

mod baseline;
mod conduct;
mod footprint;
mod ownership;
mod settings;
mod views;
mod wiring;
mod world;
