//! The rules and functions of a set of modules, by their paths under `data`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use regorus::unstable::{Expr, Module, Rule, RuleHead};

use super::syntax::{SAME_HEAD, static_path};

pub type Path = Vec<String>;

/// All definitions of one rule or function.
#[derive(Clone, Copy)]
pub struct Symbol {
    pub id: usize,
    /// `None` for a rule.
    pub arity: Option<usize>,
    /// Whether it is `a` of both `a[key]` and `a.b`.
    pub has_named_parts: bool,
}

impl Symbol {
    /// Its name in lowered code, where everything is in one package.
    pub fn name(self) -> String {
        format!("rule{}", self.id)
    }
}

#[derive(Default)]
pub struct Symbols {
    by_path: BTreeMap<Path, Symbol>,
    pub packages: BTreeSet<Path>,
    /// Each with whether it is to be skipped.
    pub tests: BTreeMap<Path, bool>,
    /// The paths that tests get whose names were taken, by the addresses of their rules.
    repeated_tests: HashMap<usize, Path>,
}

/// What a name can mean in one module.
#[derive(Default)]
pub struct Scope {
    pub package: Path,
    /// Each with its root, `data` or `input`.
    pub imports: HashMap<String, Path>,
}

impl Scope {
    pub fn from_module(module: &Module) -> Self {
        let imports = module.imports.iter().filter_map(|import| {
            let path = static_path(&import.refr);
            let name = import.r#as.as_ref().map(|alias| alias.text().to_owned()).or_else(|| path.last().cloned())?;
            matches!(path.first()?.as_str(), "data" | "input").then_some((name, path))
        });
        Self { package: static_path(&module.package.refr), imports: imports.collect() }
    }
}

/// The name in a rule's head, and the number of arguments if it is a function.
pub fn head(rule: &Rule) -> (&Expr, Option<usize>) {
    let (name, arguments) = match rule {
        Rule::Spec { head: RuleHead::Func { refr, args, .. }, .. } | Rule::Default { refr, args, .. } => {
            (refr, args.len())
        }
        Rule::Spec { head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. }, .. } => (refr, 0),
    };
    (name, Some(arguments).filter(|count| *count > 0))
}

/// Each rule, with the one whose head it has: its own, or an earlier one that it repeats.
pub fn with_heads(module: &Module) -> impl Iterator<Item = (&Rule, &Rule)> {
    module.policy.iter().scan(None, |headed, rule| {
        let named: &Rule = headed.filter(|_| head(rule).0.span().text() == SAME_HEAD).unwrap_or(rule);
        *headed = Some(named);
        Some((&**rule, named))
    })
}

/// The part of a rule's name that is the same whatever the input. In v0, `a.b { .. }` adds `"b"` to the set `a`.
pub fn path_of(package: &[String], rule: &Rule) -> Path {
    let mut path = [package, &static_path(head(rule).0)].concat();
    if matches!(rule, Rule::Spec { head: RuleHead::Set { key: None, .. }, .. }) {
        path.pop();
    }
    path
}

fn address(rule: &Rule) -> usize {
    std::ptr::from_ref(rule).addr()
}

impl Symbols {
    /// If `separates_tests`, a second `test_a` is `test_a#01`, as in OPA. Else it would pass whenever the first does.
    pub fn from_modules<'a>(modules: impl Iterator<Item = &'a Module>, separates_tests: bool) -> Self {
        let (mut symbols, mut arities, mut tests) = (Self::default(), BTreeMap::new(), BTreeMap::new());
        for module in modules {
            let package = static_path(&module.package.refr);
            for (rule, named) in with_heads(module) {
                let (mut path, arity) = (path_of(&package, named), head(named).1);
                let mut names = path.iter().skip(package.len());
                let test = names.find(|name| name.starts_with("test_") || name.starts_with("todo_test_"));
                let is_skipped =
                    test.filter(|_| separates_tests && arity.is_none()).map(|name| name.starts_with("todo_"));
                if is_skipped.is_some() && matches!(named, Rule::Spec { .. }) {
                    let count = tests.entry(path.clone()).and_modify(|count| *count += 1).or_insert(0);
                    if let Some(name) = path.last_mut().filter(|_| *count > 0) {
                        *name += &format!("#{count:02}");
                        symbols.repeated_tests.insert(address(rule), path.clone());
                    }
                }
                symbols.tests.extend(is_skipped.map(|is_skipped| (path.clone(), is_skipped)));
                arities.entry(path).or_insert(arity);
            }
            symbols.packages.insert(package);
        }
        // In this order `a[key]` comes before `a.b`, which is then a part of it.
        for (path, arity) in arities {
            let whole = symbols.containing(&path).and_then(|(_, length)| path.get(..length));
            if let Some(whole) = whole.and_then(|whole| symbols.by_path.get_mut(whole)) {
                whole.has_named_parts = true;
            } else {
                symbols.by_path.insert(path, Symbol { id: symbols.by_path.len(), arity, has_named_parts: false });
            }
        }
        symbols
    }

    pub fn repeated_test(&self, rule: &Rule) -> Option<Path> {
        self.repeated_tests.get(&address(rule)).cloned()
    }

    /// The symbol at or above a path, and how much of the path names it.
    pub fn containing(&self, path: &[String]) -> Option<(Symbol, usize)> {
        (1..=path.len()).find_map(|length| Some((*self.by_path.get(path.get(..length)?)?, length)))
    }

    /// The symbols at or below a path, in the order of their ids.
    pub fn under<'a>(&'a self, prefix: &'a [String]) -> impl Iterator<Item = (&'a Path, Symbol)> {
        let from_prefix = self.by_path.range::<[String], _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix.take_while(|(path, _)| path.starts_with(prefix)).map(|(path, symbol)| (path, *symbol))
    }

    /// Whether anything is defined at or below a path.
    pub fn has(&self, prefix: &[String]) -> bool {
        self.under(prefix).next().is_some() || self.packages.iter().any(|package| package.starts_with(prefix))
    }

    /// The names that can follow a path.
    pub fn children<'a>(&'a self, prefix: &'a [String]) -> impl Iterator<Item = &'a str> {
        self.under(prefix).filter_map(|(path, _)| path.get(prefix.len())).map(String::as_str)
    }
}
