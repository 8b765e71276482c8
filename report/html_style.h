#pragma once

#include <string_view>

namespace assay {

// The classes h0 to h6 are the steps of a heat map. Blue is within the limit and orange over it, a
// pair that colour-blind readers can tell apart.
inline constexpr std::string_view kHtmlStyle = R"(
:root { color-scheme: light dark; --ink: #1c2127; --dim: #5c6672; --paper: #fff; --rule: #dde2e7;
  --panel: #f4f6f8; --good: #17753a; --bad: #bd2a1e; --other: #8a5d00 }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --dim: #9aa5b1; --paper: #15181c;
  --rule: #333a42; --panel: #1f242a; --good: #56c67c; --bad: #ff8274; --other: #e0b040 } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 62rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
section + section { border-top: 2px solid var(--rule); margin-top: 2.5rem }
h1 { font-size: 1rem; color: var(--dim) }
h2 { font-size: 1.25rem; margin-bottom: .2rem }
h3 { margin: 1.6rem 0 .4rem }
p, ul { margin: .35rem 0 }
ul { padding-left: 1.2rem }
a { color: inherit }
.good { color: var(--good) } .bad { color: var(--bad) } .other { color: var(--other) }
.dim, figcaption { color: var(--dim) }
.failure { border-left: 4px solid var(--bad); padding-left: .7rem }
.failure h3, .failure li { white-space: pre-wrap }
pre { background: var(--panel); padding: .6rem; white-space: pre-wrap; user-select: all }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .15rem .9rem .15rem 0; white-space: nowrap }
.list { width: 100% }
.list tr { border-bottom: 1px solid var(--rule) }
.list td:last-child { white-space: normal; width: 100%; min-width: 16rem }
.list .number { text-align: right }
.bar { display: block; width: 6rem; height: .55rem; background: var(--rule) }
.bar span { display: block; height: 100% }
figure { margin: .9rem 0 }
.heat { table-layout: fixed; width: 100% }
.heat th { font-weight: normal; font-size: .75rem; line-height: 1.1; color: var(--dim); padding: 0 }
.heat col:first-child { width: 3.2rem }
.heat th:first-child { text-align: right; padding-right: .4rem }
.heat td { height: 14px; padding: 0; border-top: 1px solid var(--paper) }
.heat td:hover { outline: 2px solid var(--ink) }
.heat .tick { border-left: 1px solid var(--dim); padding: .2rem 0 0 .15rem }
.heat th.axis { color: var(--ink); text-align: left; padding: .2rem 0 }
.scale { display: flex; max-width: 24rem; font-size: .75rem; color: var(--dim) }
.scale div { flex: 1; white-space: nowrap }
.scale span { display: block; height: .7rem }
.scale div:last-child { margin-left: .8rem; flex: none }
.h0 { background: #dcebf7 } .h1 { background: #aacfe9 } .h2 { background: #6aaad6 }
.h3 { background: #3279b7 } .h4 { background: #fdae61 } .h5 { background: #e8601c }
.h6 { background: #a31515 } .unjudged { background: #999 }
)";

}  // namespace assay
