// Not a module: a module would run after the first paint, which would flash in the wrong theme.
try {
  document.documentElement.style.colorScheme = localStorage.getItem("oneiro-theme") ?? "";
} catch {
  // Storage can be forbidden, and then the system's theme serves.
}
