"""The live viewer's web server and page. The viewer node feeds it."""
