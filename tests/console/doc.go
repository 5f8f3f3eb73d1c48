// Package console tests the web console in Chromium, against a real server.
//
// With -shots DIR, it also saves a picture of every view in both themes.
package console
