// Package docs runs the examples in README.md and docs/, and follows their links.
//
// Each yaml block must pass `headgate check`. The sh blocks of a page, and the "$ " lines of its
// console blocks, run in order against one new server that has the example schemas. The files of
// testdata/PAGE are in their directory, and its setup.sh runs first. Words after a block's
// language change that:
//
//	needs=WHAT  it needs something else; only its syntax and its headgate flags are checked
//	as=steps    the yaml is a list of steps
package docs
