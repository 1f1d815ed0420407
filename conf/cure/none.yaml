wrap: false
penalty: 0.0
scales: []
