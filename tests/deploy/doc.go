// Package deploy tests the files under deploy/, the packages that `make dist` builds, and what
// `headgate check --connect` tells someone who is setting a server up.
package deploy
