method: headings
