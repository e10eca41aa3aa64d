//! What a name means: a variable, a part of `input`, a rule or a package.

use regorus::unstable::Expr;

use super::patterns::disguised;
use super::terms::quoted;
use super::{Dialect, Free, Local, Lowerer, VARIABLE_MARK};
use crate::rego::builtins::operators;
use crate::rego::code::Problem;
use crate::rego::symbols::Path;
use crate::rego::syntax::{self, Step};
use crate::text::closest;

pub const INPUT_ROOTS: [&str; 6] = ["object", "oldObject", "request", "params", "namespace", "item"];
const INVENTORY: &str = "inventory";

impl Lowerer<'_> {
    /// regorus runs statements in the alphabetical order of the variables that they bind.
    pub(super) fn fresh_name(&mut self, written: &str) -> String {
        self.variables += 1;
        format!("{VARIABLE_MARK}{:07}_{written}", self.variables)
    }

    pub(super) fn local(&self, name: &str) -> Option<&Local> {
        self.locals.iter().rev().find_map(|scope| scope.get(name))
    }

    /// Whether a term is a scalar or a variable, and so is never undefined.
    pub(super) fn is_plain(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Var { span, .. } => self.local(span.text()).is_some() || self.global(span.text()).is_none(),
            Expr::String { .. } | Expr::RawString { .. } => true,
            _ => matches!(expression, Expr::Number { .. } | Expr::Bool { .. } | Expr::Null { .. }),
        }
    }

    pub(super) fn free_variable(&mut self, variable: &Expr, can_be_bound: bool) -> String {
        let name = variable.span().text();
        self.has_free_variables = true;
        if let Some(free) = self.free.iter_mut().find(|free| free.written == name) {
            free.can_be_bound |= can_be_bound;
            return free.name.clone();
        }
        let mut unknown = Problem::new(self.span(variable), format!("`{name}` is not defined"));
        if !can_be_bound {
            let locals = self.locals.iter().flat_map(|scope| scope.keys()).chain(self.scope.imports.keys());
            let known = locals.map(String::as_str).chain(self.symbols.children(&self.scope.package));
            let meant = closest(name, known.chain(["input", "data", "true", "false", "null"])).map(String::from);
            let in_input = INPUT_ROOTS.contains(&name).then(|| format!("input.{name}"));
            unknown = unknown.suggesting(in_input.or_else(|| self.full_name(name)).or(meant).as_deref());
        }
        let lowered = if name == "_" { name.into() } else { self.fresh_name(name) };
        self.free.push(Free { written: name.into(), name: lowered.clone(), can_be_bound, unknown });
        lowered
    }

    pub(super) fn report_unbound_variables(&mut self) {
        let is_news = !self.is_incomplete || self.dialect == Dialect::Query;
        self.problems.extend(self.free.drain(..).filter(|free| is_news && !free.can_be_bound).map(|free| free.unknown));
    }

    /// How to write a rule or package of which only the end was written.
    pub(super) fn full_name(&self, written: &str) -> Option<String> {
        let end: Path = written.split('.').map(String::from).collect();
        let mut paths = self.symbols.under(&[]).map(|(path, _)| path).chain(&self.symbols.packages);
        paths.find(|path| path.ends_with(&end)).map(|path| format!("data.{}", path.join(".")))
    }

    /// The path, from `input` or `data`, that a name stands for unless a variable hides it.
    pub(super) fn global(&self, name: &str) -> Option<Path> {
        if matches!(name, "input" | "data") {
            return Some(vec![name.into()]);
        }
        self.scope.imports.get(name).cloned().or_else(|| {
            let own = [self.scope.package.as_slice(), &[name.into()]].concat();
            let is_rule = self.dialect != Dialect::Query && self.symbols.under(&own).next().is_some();
            is_rule.then(|| [vec!["data".into()], own].concat())
        })
    }

    /// The path under `data` that a dotted name stands for.
    pub(super) fn data_path(&self, written: &[String]) -> Option<Path> {
        let (name, keys) = written.split_first()?;
        Some([self.global(name)?.strip_prefix(&["data".to_owned()])?, keys].concat())
    }

    /// The path under `input` that a reference names, if all of its keys are literal.
    pub(super) fn input_path(&self, expression: &Expr) -> Option<Path> {
        let (Expr::Var { span, .. }, steps) = syntax::reference(expression) else { return None };
        let base = match self.local(span.text()) {
            Some(local) => local.input_path.clone()?,
            None => self.global(span.text())?.strip_prefix(&["input".to_owned()])?.to_vec(),
        };
        let keys: Path = syntax::leading_keys(&steps).collect();
        (keys.len() == steps.len()).then(|| [base, keys].concat())
    }

    /// Reports a path under `input` that starts with a field which it never has.
    pub(super) fn check_input(&mut self, expression: &Expr, path: &[String]) {
        let Some(root) =
            path.first().filter(|root| self.dialect == Dialect::Query && !INPUT_ROOTS.contains(&root.as_str()))
        else {
            return;
        };
        let meant = match root.as_str() {
            "spec" | "metadata" | "status" | "kind" | "apiVersion" => Some(format!("input.object.{root}")),
            "userInfo" | "operation" | "dryRun" => Some(format!("input.request.{root}")),
            "parameters" => Some("input.params".into()),
            "review" => Some("input.request".into()),
            _ => closest(root, INPUT_ROOTS).map(|root| format!("input.{root}")),
        };
        let problem = Problem::new(self.span(expression), format!("there is no `input.{root}`"));
        self.problems
            .push(problem.with_help(format!("`input` has {}", INPUT_ROOTS.join(", "))).suggesting(meant.as_deref()));
    }

    pub(super) fn reference(&mut self, expression: &Expr) -> String {
        let (root, steps) = syntax::reference(expression);
        let Expr::Var { span, .. } = root else { return self.operand(root) + &self.steps(&steps) };
        let written = span.text();
        if let Some(local) = self.local(written) {
            return local.name.clone() + &self.steps(&steps);
        }
        let Some(global) = self.global(written) else { return self.free_variable(root, false) + &self.steps(&steps) };
        let steps: Vec<Step> = global.iter().skip(1).map(|key| Step::Key(key)).chain(steps).collect();
        let keys: Path = syntax::leading_keys(&steps).collect();
        if global.first().is_some_and(|root| root == "input") {
            self.check_input(expression, &keys);
            return format!("input{}", self.steps(&steps));
        }
        let (base, length) = self.document(expression, &keys, &steps);
        base + &self.steps(steps.get(length..).unwrap_or_default())
    }

    /// The term for the start of a path under `data`, and how many steps that covers.
    fn document(&mut self, expression: &Expr, keys: &[String], steps: &[Step]) -> (String, usize) {
        if let Some((symbol, length)) = self.symbols.containing(keys) {
            if symbol.arity.is_some() {
                self.report(expression, "this is a function, and needs arguments");
            }
            self.uses.rules.insert(symbol.id);
            // For `a.b`, regorus would run only the definitions that spell out `b`.
            return (if symbol.has_named_parts { disguised(&symbol.name()) } else { symbol.name() }, length);
        }
        match self.dialect {
            _ if keys.is_empty() => self.report(expression, "`data` can only be read through the name of a package"),
            _ if self.symbols.has(keys) => return (self.package(keys), keys.len()),
            // A template's source may lie among the policies. It is an error only for a policy to use it.
            Dialect::Template | Dialect::Module if is_inventory(keys) => return (self.inventory(steps), 1),
            Dialect::Test | Dialect::TestCases if is_inventory(keys) => return ("data".into(), 0),
            _ => self.report_unknown_path(expression, keys, "rule"),
        }
        ("data".into(), 0)
    }

    /// An object of the values of all rules under a path.
    fn package(&mut self, prefix: &[String]) -> String {
        let mut entries = Vec::new();
        for (path, symbol) in self.symbols.under(prefix) {
            let keys: Vec<String> = path.iter().skip(prefix.len()).map(|key| quoted(key)).collect();
            let mut values = String::new();
            if symbol.arity.is_none() {
                values = format!("{0} | {0} := {1}", self.fresh_name("value"), symbol.name());
                self.uses.rules.insert(symbol.id);
            }
            entries.push(format!("[[{}], [{values}]]", keys.join(", ")));
        }
        self.builtin_call(operators::PACKAGE, &[format!("[{}]", entries.join(", "))])
    }

    /// The inventory, narrowed to the kind and the namespace where the reference fixes them.
    fn inventory(&mut self, steps: &[Step]) -> String {
        let (namespace, kind) = match steps {
            [_, Step::Key("namespace"), namespace, rest @ ..] => (Some(*namespace), rest.get(1)),
            [_, Step::Key("cluster"), rest @ ..] => (None, rest.get(1)),
            _ => (None, None),
        };
        self.uses.read_cluster(if let Some(Step::Key(kind)) = kind { Some(kind) } else { None });
        let filters = [kind.copied(), namespace].map(|step| match step {
            Some(Step::Key(key)) => quoted(key),
            Some(Step::Index(index)) if self.has_one_value(index) => self.term(index),
            _ => quoted(""),
        });
        self.builtin_call(operators::INVENTORY, &filters)
    }

    fn has_one_value(&self, expression: &Expr) -> bool {
        let is_assigned = |name| self.local(name).is_some_and(|local| local.has_value);
        self.input_path(expression).is_some()
            || matches!(expression, Expr::Var { span, .. } if is_assigned(span.text()))
    }

    /// `what` is "rule" or "function".
    pub(super) fn report_unknown_path(&mut self, expression: &Expr, path: &[String], what: &str) {
        if self.is_incomplete {
            return;
        }
        let prefixes = (0..path.len()).rev().filter_map(|length| path.split_at_checked(length));
        let mut prefixes = prefixes.filter(|(known, _)| known.is_empty() || self.symbols.has(known));
        let Some((known, [unknown, rest @ ..])) = prefixes.next() else { return };
        let name = |last: &str| {
            ["data"].into_iter().chain(known.iter().map(String::as_str)).chain([last]).collect::<Vec<_>>().join(".")
        };
        let is_package = !rest.is_empty() && !self.symbols.packages.contains(known);
        let message = format!("there is no {} `{}`", if is_package { "package" } else { what }, name(unknown));
        let problem = Problem::new(self.span(expression), message).with_help(match self.dialect {
            Dialect::Template => "a template sees only its own `libs` and `data.inventory`",
            _ if is_inventory(path) => "read the cluster with `cluster.get` and `cluster.list`",
            _ => "define it in a .rego file among the policies",
        });
        let meant = closest(unknown, self.symbols.children(known)).map(name);
        self.problems.push(problem.suggesting(meant.or_else(|| self.full_name(path.last()?)).as_deref()));
    }

    /// The target of a `with`, and whether it is a function.
    pub(super) fn replaced(&mut self, target: &Expr) -> (String, bool) {
        let written = syntax::static_path(target);
        let keys = |keys: &[String]| keys.iter().map(|key| format!("[{}]", quoted(key))).collect::<String>();
        if let Some((name, rest)) = written.split_first()
            && let Some(base) = self.global(name).as_deref().and_then(|path| path.strip_prefix(&["input".to_owned()]))
        {
            return (format!("input{}{}", keys(base), keys(rest)), false);
        }
        let path = self.data_path(&written).unwrap_or_default();
        match self.symbols.containing(&path) {
            Some((symbol, length)) if symbol.arity.is_none() && length == path.len() => {
                return (format!("data.l.{}", symbol.name()), false);
            }
            None if self.dialect.is_for_tests() && is_inventory(&path) => {
                return (format!("data{}", keys(&path)), false);
            }
            _ => {}
        }
        match self.function(target) {
            Some((name, _)) if !name.starts_with("cluster.") => return (name, true),
            _ => self.report(target, "`with` cannot replace this: only `input`, one rule, or a function"),
        }
        (String::new(), false)
    }

    /// The name of what replaces a function, unless that is a value.
    pub(super) fn replacing_function(&mut self, replacement: &Expr) -> Option<String> {
        let (Expr::Var { span, .. }, _) = syntax::reference(replacement) else { return None };
        if self.local(span.text()).is_some() {
            return None;
        }
        let (name, arity) = self.function(replacement).filter(|(_, arity)| *arity > 0)?;
        if name.starts_with("rule") {
            return Some(name);
        }
        // regorus takes the name of a builtin for a variable, so a function of ours stands in.
        let wrapper = format!("builtin_{}", name.replace('.', "_"));
        let arguments = (0..arity).map(|index| format!("a{index}")).collect::<Vec<_>>().join(", ");
        self.wrappers += &format!("{wrapper}({arguments}) := value if {{ value := {name}({arguments}) }}\n");
        Some(wrapper)
    }
}

fn is_inventory(path: &[String]) -> bool {
    path.first().is_some_and(|root| root == INVENTORY)
}
